"""The methods of `Aionis`, by subject. Each checks its arguments, then loads the module for the work."""
