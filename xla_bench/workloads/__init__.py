"""What makes jobs besides module files."""
