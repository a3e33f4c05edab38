"""What watches a run: its story, and the footprint of each step."""
