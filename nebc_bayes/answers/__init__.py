"""The questions that a posterior or a fit answers, one a file."""
