"""What a program under test can say to the explorer."""
