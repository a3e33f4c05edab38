"""`hocket.explore_object`: generates calls on an object, and searches the schedules of each set."""
