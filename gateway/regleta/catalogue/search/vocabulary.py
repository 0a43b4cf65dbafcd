"""How people word a request in English, where that differs from how tools are named."""

import re

# Courtesy and filler. They still count a little, as a tool may be called `help` or `greet`.
_SMALL_TALK = """actually afternoon already always anyone anything anyway appreciate awesome basically bit
    certain cheers dear definitely else even ever everything exactly going gonna good got great guess hello
    help hey hi honestly hope hoping kind kindly know let like little look looking lot love make maybe mind
    morning much need nice oh ok okay particular perhaps please possible pretty probably quick quickly
    quite rather really right say someone something sorry specific still stuff super sure tell thank thanks
    thing things think trying use using want wanted wants way well wish wonder wondering yet"""
SMALL_TALK = frozenset(_SMALL_TALK.split())

# What marks a sentence as the request itself, among others that give its background.
ASKING = re.compile(
    r"[?\uff1f]|\b(?:please|(?:can|could|would|will) you|(?:i|we)(?: just| also)? (?:need|want)"
    r"|(?:['\u2019]d|would) (?:like|love)|(?:help|show|tell|give|find|get) (?:me|us))\b",
    re.IGNORECASE,
)

# The actions of software, and the few things that nearly every kind of software acts on.
_SYNONYMS = """
    create make add new generate build
    get fetch retrieve read show view display obtain
    list show enumerate browse
    search find lookup query locate
    update edit modify change alter replace
    delete remove erase drop discard clear
    write save store persist record
    send post publish submit
    run execute launch start invoke
    stop cancel abort terminate kill
    move rename relocate
    copy duplicate clone
    convert transform export
    calculate compute
    check verify validate
    analyze analyse inspect examine
    compare diff difference
    merge combine join
    summarize summarise summary
    draw plot chart graph visualize
    book reserve
    directory folder dir
    file document
    image picture photo
    url link webpage website
    info information detail metadata
    database db
    repository repo
    configuration config setting
    log history
    current now today latest
    multiple several many batch
"""
SYNONYMS = tuple(tuple(line.split()) for line in _SYNONYMS.strip().splitlines())
