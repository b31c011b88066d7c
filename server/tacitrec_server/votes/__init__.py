"""Helpfulness from votes, without the pull of position, vote counts or reputation (Fukuma, chapter 3)."""
