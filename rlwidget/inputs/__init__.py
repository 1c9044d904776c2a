"""What users hold or type, read into a config and a cluster."""
