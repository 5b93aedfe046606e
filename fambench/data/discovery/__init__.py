"""Finding the files of a data set, and the patient of each."""
