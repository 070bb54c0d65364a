//! How a caller wants its work queued.

use precast_filecoin::Priority;

/// What a caller may say about a submission beyond its contents. Start from the default and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SubmitOptions {
    /// The job's id, in place of the request's own. Without either, the engine makes one.
    pub request_id: Option<String>,
    /// The priority, in place of the request's own. Without either, it is the kind's default.
    pub priority: Option<Priority>,
    /// Whether to block while the queue is full, rather than be refused as [busy](crate::EngineError::Busy).
    /// A drain, a shutdown or a failure ends the wait.
    pub wait_for_room: bool,
}
