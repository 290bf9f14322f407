//! Stands between a client and a server on the loopback address, to break the connection or to add TLS.

use rcgen::CertifiedKey;
use std::sync::Arc;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    Down,
    /// Connections stay open, and nothing passes.
    Silent,
}

pub struct Proxy {
    pub port: u16,
    link: watch::Sender<Link>,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(server_port: u16) -> Self {
        Self::start(server_port, None).await
    }

    pub async fn with_tls(server_port: u16, identity: &CertifiedKey<rcgen::KeyPair>) -> Self {
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        Self::start(server_port, Some(Arc::new(config).into())).await
    }

    /// Any setting but `Silent` also cuts the connections that are open.
    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    async fn start(server_port: u16, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, link) = (listener.local_addr().unwrap().port(), watch::Sender::new(Link::Up));
        let state = link.clone();
        let listener = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let (link, tls) = (state.subscribe(), tls.clone());
                connections.spawn(async move {
                    client.set_nodelay(true)?;
                    match tls {
                        Some(tls) => relay(tls.accept(client).await?, server_port, link).await,
                        None => relay(client, server_port, link).await,
                    }
                });
            }
        });
        Self { port, link, _listener: AbortOnDropHandle::new(listener) }
    }
}

async fn relay(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    port: u16,
    mut link: watch::Receiver<Link>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    server.set_nodelay(true)?;
    if *link.borrow_and_update() == Link::Up {
        tokio::select! {
            _ = copy_bidirectional(&mut client, &mut server) => return Ok(()),
            _ = link.changed() => {}
        }
    }
    _ = link.wait_for(|link| *link != Link::Silent).await;
    Ok(())
}
