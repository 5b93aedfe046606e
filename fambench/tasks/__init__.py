"""All that differs between kinds of data: the loss, the scores and the floors."""
