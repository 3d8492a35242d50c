"""English words that say little or nothing of a text's topic."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


GRAMMAR = _words("""
    a about above across after again against ago all almost along already also always am among an
    and another any anyone anything are aren't around as at away back be because been before behind
    being below between both but by can can't cannot could couldn't de did didn't do does doesn't
    doing don't done down during each either el else enough even ever every everybody everyone
    everything few for from had has have having he he's her here hers him his how however i i'd i'll
    i'm i've if in inside instead into is isn't it it's its itself just la le least less let let's
    many may maybe me might more most much must my myself near neither never no nobody nor not
    nothing now of off often on once only onto or other our out over own per quite rather really
    same she should since so some somebody someone something still such than that that's the their
    them then there these they they're this those though through till to too toward under until up
    upon us very via vs was wasn't we we're were what when where whether which while who whom whose
    why will with within without won't would yet you you're your yours yourself
""")

PLATFORM = _words("""
    clip comment content explore explorepage facebook fb fblifestyle fbreels feed follow follower
    foryou foryoupage fy fyp fypage fypシ ig insta instagood instagram like page post reel repost
    share shorts subscribe tiktok tok trend trending video viral vlog youtube
""")
"""Words that ask for reach, or name the platform."""

MEDIA = _words("article book film movie music news novel place shop song store")
"""Words for a kind of object. They choose between categories, but every item of a log fits them."""

VAGUE = _words("""
    actually addict advice album amazing appreciation aspect awesome bad based beautiful become
    beginner best better big bit call came category challenge check collection come coming community
    complete cool culture daily day deluxe easy edition eight end enjoy enthusiast entire epic era
    essential everyday exclusive experience explained fact fan favorite favourite feature featuring
    feel final finally find first five found four free full fun gave general genre get getting give
    go goal goes going gone good got great greatest guide guy happen happened hard help high
    highlight hit hour idea ii iii important inspo interest item iv keep kind know last late latest
    learn learned left lesson life lifestyle list listed little live long look looking lot love
    lover made main make making man matter meet men minute miscellaneous mode moment month must
    nation need new next night nine official old one original part people perfect person pov pro
    put quick rating ready real reason related remastered report return review right said saw say
    second see seen series set seven show simple six small special start started stop story stuff
    style take taking tell ten themed thing think third thought three time tip today told tonight
    took top topic total tried true try trying turn tutorial two type ultimate unknown update use
    used using various version vibe vol volume wait want watch watching way week weekend well went
    whole work world worst worth wrong year
""")
"""Words that fit any topic. They may be part of a name, but never the whole of one."""
