//! Which devices may get which work: those that respond, are in service, and are large enough.

use std::time::Duration;

use super::state::{ScheduledBatch, TooSmall};
use super::{Action, BatchError, Lane, Scheduler, Spec};
use crate::{CircuitName, EngineError, Fault};

/// A backend's limit can change unseen, so an older verdict of "too small" does not refuse a job.
pub(super) const VERDICT_LIFETIME: Duration = Duration::from_secs(60);

impl<C: CircuitName> Scheduler<C> {
    /// Whether a device is in service and has not stalled.
    pub(crate) fn is_responsive(&self, device: usize) -> bool {
        let worker = &self.workers[device];
        worker.out_of_service.is_none() && !worker.stalled
    }

    /// Takes batches back without waiting for their devices, which may never give them up.
    fn recall(&mut self, wanted: impl Fn(&Self, &ScheduledBatch<C>) -> bool) {
        let recalled = self.batches.iter().filter(|(_, batch)| wanted(self, batch));
        let recalled: Vec<_> = recalled.map(|(&no, batch)| (no, batch.run.device)).collect();
        for (batch, device) in recalled {
            self.actions.push(Action::Abort { batch, device });
            self.ran(batch, Err(BatchError::Returned));
        }
    }

    /// Moves realtime batches off stalled devices: they cannot wait to see whether those recover. Longer batches
    /// stay, since a slow disk would otherwise restart them for ever.
    pub(super) fn rescue_realtime(&mut self) {
        self.recall(|scheduler, batch| {
            let can_move = |spec| scheduler.capable(spec).into_iter().any(|it| scheduler.is_responsive(it));
            scheduler.workers[batch.run.device].stalled
                && batch.lane == Lane::Realtime
                && batch.parts.iter().all(|part| can_move(&scheduler.jobs[&part.job].spec))
        });
    }

    pub(super) fn hung(&mut self, device: usize, reason: String) {
        self.recall(|_, batch| batch.run.device == device);
        self.take_out_of_service(device, reason);
    }

    /// Clears the verdicts that a device gave while it had less memory to offer.
    pub(super) fn memory_freed(&mut self, device: usize) {
        self.keys.values_mut().for_each(|key| key.devices[device].too_small = None);
    }

    /// Lets the devices judge a circuit again if only their old verdicts would refuse it.
    pub(super) fn expire_verdicts(&mut self, spec: &Spec<C>, now: Duration) {
        if self.capable(spec).is_empty() {
            for on_device in &mut self.key_mut(spec.circuit).devices {
                on_device.too_small.take_if(|verdict| now >= verdict.since + VERDICT_LIFETIME);
            }
        }
    }

    pub(super) fn take_out_of_service(&mut self, device: usize, reason: String) {
        if self.workers[device].out_of_service.is_some() {
            return;
        }
        self.workers[device].out_of_service = Some(reason.clone());
        self.actions.push(Action::Report { device, fault: Fault::OutOfService, reason: reason.clone() });
        let running = self.batches.iter().filter(|(_, batch)| batch.run.device == device);
        self.actions.extend(running.map(|(&batch, _)| Action::Abort { batch, device }));
        self.fail_where(|scheduler, spec| scheduler.check_devices(spec).err());
        if self.workers.iter().all(|worker| worker.out_of_service.is_some()) {
            self.halt(EngineError::Unavailable(format!(
                "no device is in service; device {device}: {reason}"
            )));
        }
    }

    pub(super) fn too_small(&mut self, device: usize, circuit: C, reason: String) {
        self.key_mut(circuit).devices[device].too_small = Some(TooSmall { reason, since: self.now });
        self.fail_where(|scheduler, spec| scheduler.check_devices(spec).err());
    }

    /// Refuses a job that no device can run.
    pub(super) fn check_devices(&self, spec: &Spec<C>) -> Result<(), EngineError> {
        if !self.capable(spec).is_empty() {
            return Ok(());
        }
        let circuit = spec.circuit;
        let on_devices = &self.keys[&spec.circuit].devices;
        let reasons =
            self.workers.iter().zip(on_devices).enumerate().filter_map(|(device, (worker, on_device))| {
                let too_small = on_device.too_small.as_ref().map(|verdict| &verdict.reason);
                Some(format!("device {device}: {}", too_small.or(worker.out_of_service.as_ref())?))
            });
        let message = format!("no device can prove {circuit}; {}", reasons.collect::<Vec<_>>().join("; "));
        Err(if on_devices.iter().all(|on_device| on_device.too_small.is_some()) {
            EngineError::TooLarge(message)
        } else {
            EngineError::Device(message)
        })
    }
}
