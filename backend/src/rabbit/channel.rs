use lapin::Channel;
use std::ops::Deref;
use tokio::runtime::Handle;

/// A channel that closes when it is dropped. lapin's own stays open for good, with all that it has
/// prefetched, if a `basic_consume` on it is given up before the reply.
pub(super) struct OwnedChannel(pub Channel);

impl Deref for OwnedChannel {
    type Target = Channel;

    fn deref(&self) -> &Channel {
        &self.0
    }
}

impl Drop for OwnedChannel {
    fn drop(&mut self) {
        if let Ok(runtime) = Handle::try_current()
            && self.0.status().connected()
        {
            let channel = self.0.clone();
            runtime.spawn(async move { channel.close(200, "dropped".into()).await });
        }
    }
}
