//! No answer takes effect before it is in the audit log.

use reeve_control::{Answer, Outcome};

use crate::{Advisor, Error, Result};

impl Advisor {
    pub(crate) fn on_record<T>(&self, answer: Answer, act: impl FnOnce() -> Result<T>) -> Result<T> {
        let unrecorded =
            |why| Error::Failed(format!("nothing has changed, since it cannot be recorded: {why}"));
        self.venue.record(&answer).map_err(unrecorded)?;
        act().inspect_err(|why| {
            // The log reports its own failure, and the operator is told of this one.
            let _ = self.venue.record(&Answer {
                answer: Outcome::Failed,
                reason: Some(why.to_string()),
                ..answer
            });
        })
    }
}
