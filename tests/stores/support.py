import fsspec


def contents(url):
    """All files below `url`, as the driver itself reads them."""
    store, path = fsspec.url_to_fs(url)
    store.invalidate_cache()
    return {name.removeprefix(f"{path}/"): store.cat_file(name) for name in store.find(path)}


def download(url, folder):
    for name, data in contents(url).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def upload(folder, url):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        store, name = fsspec.url_to_fs(f"{url}/{path.relative_to(folder)}")
        store.pipe_file(name, path.read_bytes())
    return url
