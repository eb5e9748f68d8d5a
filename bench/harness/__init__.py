"""What every suite shares: rows, timing, output checks, worker processes and the table."""
