//! Stands between the fleet and one server, to cut, delay or silently drop its connections.

use anyhow::Result;
use std::{io, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    /// Each read is held back this long.
    Delayed(Duration),
    /// Connections are closed, and new ones too.
    Cut,
    /// Connections stay open, and nothing ever passes on them again, as when a firewall forgets them.
    Dropped,
}

pub struct Relay {
    pub port: u16,
    wire: watch::Sender<Wire>,
    /// Each connection holds one.
    connections: Arc<()>,
    _listener: AbortOnDropHandle<()>,
}

impl Wire {
    pub const SOUND: Self = Self::Delayed(Duration::ZERO);
}

impl Relay {
    pub async fn to(server: u16) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, wire, connections) =
            (listener.local_addr()?.port(), watch::Sender::new(Wire::SOUND), Arc::new(()));
        let (state, counted) = (wire.clone(), Arc::downgrade(&connections));
        let listener = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (wire, counted) = (state.subscribe(), counted.upgrade());
                relays.spawn(async move { (relay(client, server, wire).await, counted).0 });
                while relays.try_join_next().is_some() {}
            }
        });
        Ok(Self { port, wire, connections, _listener: AbortOnDropHandle::new(listener) })
    }

    pub fn set(&self, wire: Wire) {
        self.wire.send_replace(wire);
    }

    pub fn connections(&self) -> usize {
        Arc::strong_count(&self.connections) - 1
    }
}

async fn relay(client: TcpStream, port: u16, mut wire: watch::Receiver<Wire>) -> io::Result<()> {
    let mut sockets = [client, TcpStream::connect(("127.0.0.1", port)).await?];
    sockets.iter().try_for_each(|socket| socket.set_nodelay(true))?;
    let ([(mut from_client, to_client), (mut from_server, to_server)], delay) =
        (sockets.each_mut().map(TcpStream::split), wire.clone());
    let is_broken = async { wire.wait_for(|wire| !matches!(wire, Wire::Delayed(_))).await.map(|wire| *wire) };
    let broken = tokio::select! {
        biased;
        broken = is_broken => broken,
        ended = pass_on(&mut from_client, to_server, &delay) => return ended,
        ended = pass_on(&mut from_server, to_client, &delay) => return ended,
    };
    if broken.is_ok_and(|wire| wire == Wire::Dropped) {
        // Neither side hears that the other has given up.
        let [mut client, mut server] = [tokio::io::sink(), tokio::io::sink()];
        _ = tokio::join!(
            tokio::io::copy(&mut from_client, &mut client),
            tokio::io::copy(&mut from_server, &mut server)
        );
    }
    Ok(())
}

async fn pass_on(
    from: &mut (impl AsyncRead + Unpin),
    mut to: impl AsyncWrite + Unpin,
    wire: &watch::Receiver<Wire>,
) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        let wire = *wire.borrow();
        if let Wire::Delayed(delay) = wire
            && !delay.is_zero()
        {
            sleep(delay).await;
        }
        to.write_all(&buffer[..length]).await?;
    }
    Ok(())
}
