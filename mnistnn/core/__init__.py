"""What every other part needs: errors, limits, files, threads and pixels."""
