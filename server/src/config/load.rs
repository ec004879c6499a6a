//! Reads `scp.toml`, and says where it is wrong without quoting it: a line may hold a secret.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use secrecy::SecretString;
use serde::de::{Deserialize, Deserializer, Error};

use super::Config;

/// Why a config can't be used. It names the file, the line and the key.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl Config {
    /// Reads a TOML file. A relative folder in it starts from the file's folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path)
            .map_err(|error| ConfigError(format!("can't read {}: {error}", path.display())))?;
        let mut config = parse(&text, &path.display().to_string())?;
        let folder = path.parent().unwrap_or(path);
        let embedding = &mut config.filter.embedding;
        let cwds = config.servers.iter_mut().map(|server| &mut server.cwd);
        for path in cwds.chain([&mut embedding.model_path, &mut embedding.cache_path]).flatten() {
            *path = folder.join(&*path);
        }
        Ok(config)
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        parse(text, "config")
    }
}

fn parse(text: &str, source: &str) -> Result<Config, ConfigError> {
    let located = |error: &toml::de::Error, key: String| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        let line = 1 + memchr::memchr_iter(b'\n', before).count();
        ConfigError(format!("{source}:{line}: {key}{}", error.message()))
    };
    let document =
        toml::Deserializer::parse(text).map_err(|error| located(&error, String::new()))?;
    serde_path_to_error::deserialize(document)
        .map_err(|error| located(error.inner(), format!("{}: ", error.path())))
}

pub(super) const fn yes() -> bool {
    true
}

/// A string that is never quoted in an error, as serde would quote a value of the wrong type.
struct Secret(SecretString);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let text =
            String::deserialize(value).map_err(|_| Error::custom("expected a string in quotes"))?;
        // Taken literally, `${TOKEN}` would be a password that anyone can guess.
        if text.trim_start_matches("Bearer ").starts_with("${") && text.ends_with('}') {
            return Err(Error::custom(
                "variables aren't expanded here; write the value, or for a server use inherit_env",
            ));
        }
        Ok(Self(text.into()))
    }
}

pub(super) fn secret<'de, D: Deserializer<'de>>(value: D) -> Result<SecretString, D::Error> {
    Secret::deserialize(value).map(|secret| secret.0)
}

pub(super) fn some_secret<'de, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<SecretString>, D::Error> {
    secret(value).map(Some)
}

pub(super) fn secrets<'de, D: Deserializer<'de>>(
    table: D,
) -> Result<BTreeMap<String, SecretString>, D::Error> {
    let table = BTreeMap::<String, Secret>::deserialize(table)?;
    Ok(table.into_iter().map(|(name, secret)| (name, secret.0)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        text.parse::<Config>().unwrap_err().to_string()
    }

    #[test]
    fn errors_name_the_line_and_the_key() {
        let unknown = error("[[servers]]\nname = 'a'\ncommand = 'b'\nsharing = 'pool'");
        assert_eq!(
            unknown,
            "config:4: servers[0].sharing: unknown variant `pool`, expected one of `shared`, `pooled`, `dedicated`"
        );
        assert!(
            error("[hub]\n\nlisten_prot = 1")
                .starts_with("config:3: hub.listen_prot: unknown field")
        );
        assert!(error("hub.defaults.request_token_budget = 0").contains("at least 100 tokens"));
        assert!(error("filter.unfiltered_tools = ['a[']").contains("unclosed character class"));
    }

    #[test]
    fn errors_never_quote_a_secret() {
        for token in ["8675309", "'8675309", "x8675309"] {
            let message = error(&format!("[[hub.auth.profiles]]\nname = 'a'\ntoken = {token}\n"));
            assert!(message.starts_with("config:3: ") && !message.contains("8675309"), "{message}");
        }
    }

    #[test]
    fn a_placeholder_is_no_token() {
        assert!(
            error("[[hub.auth.profiles]]\nname = 'a'\ntoken = '${TOKEN}'")
                .contains("aren't expanded")
        );
    }

    #[test]
    fn a_file_saved_on_windows_loads() {
        let config: Config =
            "\u{feff}# mine\r\n[hub]\r\nlisten_port = 7 # here\r\n".parse().unwrap();
        assert_eq!(config.hub.listen_port, 7);
    }
}
