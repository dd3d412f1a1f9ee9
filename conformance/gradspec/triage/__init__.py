"""What did not pass: tolerances and excuses, grouping, shrinking and reproductions."""
