use std::sync::{Arc, Mutex, PoisonError, Weak};

use voxfeed_loader::{Engine, Options};

use crate::{Device, Result};

/// Loaders that derive from one another share one engine, and so one brick cache, for each device.
#[derive(Default)]
pub(super) struct Engines(Mutex<Vec<Weak<Engine>>>);

impl Engines {
    pub fn on(&self, device: &Device, options: &Options) -> Result<Arc<Engine>> {
        let mut engines = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(running) =
            engines.iter().filter_map(Weak::upgrade).find(|it| it.device() == device)
        {
            return Ok(running);
        }
        let engine = Arc::new(Engine::new(device, options)?);
        engines.retain(|engine| engine.strong_count() > 0);
        engines.push(Arc::downgrade(&engine));
        Ok(engine)
    }
}
