"""Whether the intervals hold, under each way of picking labels."""
