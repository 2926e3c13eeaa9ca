"""Full-batch gradient descent."""
