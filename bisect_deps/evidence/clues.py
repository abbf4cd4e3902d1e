"""Every kind of clue."""

from bisect_deps.model.clues import Clue

# its good files define a name from the error more often than its bad files
LOST_NAME = Clue("lost name", 30, points_at_package=True)
# only its bad files hold the error's words
NEW_MESSAGE = Clue("new message", 30, points_at_package=True)
# it owns a module or shared library that the error names
NAMED = Clue("named", 20, points_at_package=True)
# it defines a class or function that the error names
DEFINES = Clue("defines", 6, points_at_package=True)
# it owns the last frame
RAISED = Clue("raised", 6, points_at_package=True)
IN_FRAMES = Clue("in frames", 3)
IN_FAILING_LINE = Clue("in failing line", 4)
# the traceback usually ends in the victim
NEEDED_BY_RAISER = Clue("needed by raiser", 3)
IN_CANARY = Clue("in canary", 3)
# a deprecation warning in the good run involves it
WARNED = Clue("warned", 4)
# the good run loaded it, and the failing run did not get that far
LOADED_LATER = Clue("loaded later", 0.08, means_unused=True)
NEVER_LOADED = Clue("never loaded", 0.03, means_unused=True)
