"""What every HTTP route shares: keys, bodies, errors, paging and the gate in front."""
