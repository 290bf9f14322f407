//! The error for a server that is away or refuses, with a remedy where its own words give none.

use backstop_job::Error;

/// Words of an error, and what to do about it. RabbitMQ 3 does not say which permission it wants.
const REMEDIES: [(&str, &str); 3] = [
    (
        "UnknownIssuer",
        "its certificate is from a CA that is not trusted: name that CA's file in SSL_CERT_FILE",
    ),
    ("access to exchange", "its user needs the write permission on that exchange"),
    ("access to queue", "its user needs the configure and read permissions on that queue"),
];

pub(crate) fn unavailable(words: String) -> Error {
    Error::Unavailable(match REMEDIES.iter().find(|(sign, _)| words.contains(sign)) {
        Some((_, remedy)) => format!("{words} ({remedy})"),
        None => words,
    })
}
