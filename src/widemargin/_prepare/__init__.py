"""From the columns of a table to features, and the model that holds both."""
