"""Files to modules. An importer only translates: it infers no shape and knows no device."""
