"""Readers that turn message lists, request bodies and agents' logs into `store.records`. They touch no database."""

from store.transcripts.claude_code import ClaudeCodeReader
from store.transcripts.detect import FORMATS, PLAIN_FORMATS, NotATranscriptError
from store.transcripts.source import Source, read
from store.transcripts.values import whole_values

__all__ = ["FORMATS", "PLAIN_FORMATS", "ClaudeCodeReader", "NotATranscriptError", "Source", "read", "whole_values"]
