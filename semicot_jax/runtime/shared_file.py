"""A small file in a bucket that is changed only if nobody else has changed it since it was read."""

import contextlib
import dataclasses

import fsspec


@dataclasses.dataclass(frozen=True)
class SharedFile:
    """A file as it was at one moment. Cloud Storage numbers each write with a generation.

    Attributes:
        url: The file's address.
        text: Its contents, which are empty if there is no such file.
        generation: Its generation. That is 0 if there is no such file, or if the store has none.
    """

    url: str
    text: str = ""
    generation: int = 0

    @classmethod
    def read(cls, url: str) -> "SharedFile":
        store, name = fsspec.url_to_fs(url)
        try:
            # The generation comes first. If a write comes between, changing the file then fails.
            generation = int(store.info(name).get("generation", 0))
            return cls(url, store.cat_file(name).decode(errors="replace"), generation)
        except FileNotFoundError:
            return cls(url)

    def replace(self, text: str) -> bool:
        """Writes `text` if the file is unchanged, and returns whether it was."""
        store, name = fsspec.url_to_fs(self.url, finalize_on_close=True)
        try:
            with store.open(name, "wb", if_generation_match=self.generation) as file:
                file.write(text.encode())
        except OSError:
            if (now := self.read(self.url)) == self:
                raise
            return now.text == text  # a request that was repeated fails against its own first try
        return True

    def delete(self) -> None:
        """Deletes the file if it is unchanged."""
        store, name = fsspec.url_to_fs(self.url, version_aware=True)
        with contextlib.suppress(FileNotFoundError):
            store.rm_file(f"{name}#{self.generation}" if self.generation else name)
