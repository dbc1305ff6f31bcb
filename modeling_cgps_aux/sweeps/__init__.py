"""Studies of many runs: sweep files, their runner, and the tables that their records make."""
