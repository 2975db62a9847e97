"""The experts of the default base: each is one notion of which rows are alike."""
