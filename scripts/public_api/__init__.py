"""Describes the public interface as facts. Each is a name and a value, such as "c enum wgnn_status.WGNN_IO" and "3".

A fact is as small as can be, so that a compatible change only ever adds some. The name of a part of something is the
whole's name, then a dot or a space, then its own.
"""

Facts = dict[str, str]

# Starts the value of a part that a caller has to give. Adding one to a whole that exists breaks its callers.
REQUIRED = "required"
