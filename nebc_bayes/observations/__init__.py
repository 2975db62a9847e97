"""What was observed of the classes: users' labels, counts, votes and tags, read and checked."""
