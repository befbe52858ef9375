"""The fast loop: reads one snapshot, ranks, and writes nothing."""
