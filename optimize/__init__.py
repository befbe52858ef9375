"""The slow loop: folds the log into memory, and is its only writer."""
