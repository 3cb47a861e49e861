"""The negative log-likelihood of each set of counts, as the search sees it."""
