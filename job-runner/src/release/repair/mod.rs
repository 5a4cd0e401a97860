mod stale_fields;
