"""How the labels were picked, and the model that turns a base's scores into probabilities."""
