"""Files in and out: one reader, the writers, files of answers, and tables larger than memory."""
