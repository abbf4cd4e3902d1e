import pyparsing

keyword = pyparsing.Word(pyparsing.alphas).addParseAction(pyparsing.downcaseTokens)
assert keyword.parseString("Basic")[0] == "basic"
