"""From series to a model: the paper's algorithms 1 and 3, and all that is fitted around them."""
