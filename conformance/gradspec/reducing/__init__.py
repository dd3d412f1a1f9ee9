"""Takes failing programs apart: to find the step at fault, and to show it in a few lines."""
