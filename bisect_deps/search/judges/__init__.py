"""From a mix's runs to its verdict. A judge is a view of the sides and the log: asking it changes nothing."""
