"""What happens to a watch between samples: snapshots, training and edits."""
