//! What operators see: events, the audit log and the control API.
