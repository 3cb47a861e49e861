"""From a formula and a data frame to a design. All checks of the data are here."""
