"""The FC study (Basha et al., 2019): which fully connected layers a backbone needs on a data set."""
