//! `#[tool]`.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, Expr, Ident, ItemFn, Meta};

use crate::function::{self, Naming, set_once};

const KINDS: [&str; 4] = ["query", "view", "report", "command"];

/// What every model API accepts, with room for a client's own prefix.
const MAX_NAME_LENGTH: usize = 48;

#[derive(Default)]
struct Options {
    naming: Naming,
    kind: Option<Ident>,
    read_only: Option<Span>,
}

impl Options {
    fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            if option.path.is_ident("kind") {
                let kind = option.value()?.parse::<TokenTree>()?;
                match kind {
                    TokenTree::Ident(kind) if KINDS.iter().any(|known| kind == known) => {
                        set_once(&mut options.kind, kind, &option)
                    }
                    _ => Err(Error::new(kind.span(), "expected query, view, report or command")),
                }
            } else if option.path.is_ident("read_only") {
                set_once(&mut options.read_only, option.path.span(), &option)
            } else {
                options.naming.parse(&option, "kind, read_only, name or group")
            }
        });
        parser.parse2(tokens)?;
        match options {
            Self { kind: Some(_), read_only: Some(span), .. } => {
                Err(Error::new(span, "`kind` already says whether the tool is read-only"))
            }
            options => Ok(options),
        }
    }
}

pub fn register(options: TokenStream, function: &ItemFn) -> syn::Result<TokenStream> {
    let Options { naming, kind, read_only } = Options::parse(options)?;
    let signature = &function.sig;
    if signature.asyncness.is_none() {
        return Err(Error::new_spanned(signature.fn_token, "a tool must be an `async fn`"));
    }
    let types = function::parameter_types(signature)?;
    let doc_lines = doc_lines(function)?;
    let group = naming.group();

    let id = naming.name(signature);
    let (name, read_only, schema_uri) = match kind {
        Some(kind) => {
            let (id, read_only) = (id.value(), kind != "command");
            let uri = format!("scp://schema/{kind}/{id}");
            (format!("{kind}_{id}"), quote!(Some(#read_only)), quote!(Some(#uri)))
        }
        None => (id.value(), read_only.map_or(quote!(None), |_| quote!(Some(true))), quote!(None)),
    };
    check_name(&name, id.span())?;

    // A hygienic name, so that it can't hide a function of the same name.
    let invocation = Ident::new("invocation", Span::mixed_site());
    let extractors: Vec<_> = types
        .iter()
        .map(|ty| quote_spanned!(ty.span()=> <#ty as ::scp_hub::__private::Extract<_>>))
        .collect();
    let one_argument_type = types.iter().enumerate().skip(1).map(|(index, ty)| {
        let (earlier, this) = (&extractors[..index], &extractors[index]);
        quote_spanned! {ty.span()=>
            const _: () = ::core::assert!(
                !(#this::IS_ARGUMENTS && (#(#earlier::IS_ARGUMENTS)||*)),
                "a tool has one argument type: make its arguments the fields of one struct",
            );
        }
    });
    let call =
        function::call(signature, extractors.iter().map(|ty| quote!(#ty::extract(&#invocation)?)));
    let result = quote_spanned!(function::output_span(signature)=> ::scp_hub::__private::Returned(#call).into_result());

    Ok(quote! {
        #(#one_argument_type)*
        ::scp_hub::__private::inventory::submit! {
            ::scp_hub::__private::ToolRegistration {
                group: #group,
                name: #name,
                doc_lines: &[#(#doc_lines),*],
                read_only: ::core::option::Option::#read_only,
                schema_uri: ::core::option::Option::#schema_uri,
                parameters: &[#(#extractors::declare),*],
                run: |#invocation| ::std::boxed::Box::pin(async move {
                    #[allow(unused_imports)]
                    use ::scp_hub::__private::{Infallible as _, Serialized as _};
                    let _ = &#invocation;
                    #result
                }),
            }
        }
    })
}

fn doc_lines(function: &ItemFn) -> syn::Result<Vec<&Expr>> {
    let lines = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
        _ => None,
    });
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() {
        return Err(Error::new_spanned(
            &function.sig.ident,
            "a tool needs a doc comment: it is the description that the model reads",
        ));
    }
    Ok(lines)
}

fn check_name(name: &str, span: Span) -> syn::Result<()> {
    let is_valid = name.len() <= MAX_NAME_LENGTH
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    let advice = || {
        format!(
            "a tool's name is a letter and then letters, digits, `_` or `-`, {MAX_NAME_LENGTH} at most"
        )
    };
    if is_valid { Ok(()) } else { Err(Error::new(span, advice())) }
}
