"""The gateway put together with a transport: in memory, on stdio or on HTTP."""
