"""`hocket.explore`: sample schedules."""
