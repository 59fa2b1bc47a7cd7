/* Decodes JPEG with libjpeg-turbo. The header is read first, so the image gets just its own size.
 */
#include <ophost/op.h>
#include <turbojpeg.h>

static int refuse(oph_context *ctx, tjhandle decoder)
{
    return oph_invalid(ctx, "cannot decode the file: %s", tjGetErrorStr2(decoder));
}

int read_size(oph_context *ctx, const oph_tensor *file, oph_tensor *image, int64_t max_pixels)
{
    size_t size;
    const unsigned char *bytes = (const unsigned char *)oph_bytes_get(file, 0, &size);
    if (size == 0)
        return oph_invalid(ctx, "the file is empty");
    tjhandle decoder = tjInitDecompress();
    if (!decoder)
        return oph_fail(ctx, "%s", tjGetErrorStr2(NULL));

    int width = 0, height = 0, subsampling, colours, status;
    if (tjDecompressHeader3(decoder, bytes, size, &width, &height, &subsampling, &colours) != 0)
        status = refuse(ctx, decoder);
    else if (width == 0) /* the library takes a file of tables alone */
        status = oph_invalid(ctx, "the file holds no image");
    else if ((int64_t)width * height > max_pixels)
        status = oph_invalid(ctx, "the image is %d by %d, and max_pixels is %lld", width, height,
                             (long long)max_pixels);
    else
        status = oph_set_shape(ctx, image, 3, (int64_t[]){height, width, 3});
    tjDestroy(decoder);
    return status;
}

int decode_jpeg(oph_context *ctx, const oph_tensor *file, oph_tensor *image, int64_t max_pixels)
{
    (void)max_pixels;
    size_t size;
    const unsigned char *bytes = (const unsigned char *)oph_bytes_get(file, 0, &size);
    tjhandle decoder = tjInitDecompress();
    if (!decoder)
        return oph_fail(ctx, "%s", tjGetErrorStr2(NULL));

    /* Without the first flag, the missing part of a file that is cut short would come out grey. */
    int flags = TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS | TJFLAG_ACCURATEDCT, status = 0;
    int height = (int)image->shape[0], width = (int)image->shape[1];
    if (tjDecompress2(decoder, bytes, size, image->data, width, 0, height, TJPF_RGB, flags) != 0)
        status = refuse(ctx, decoder);
    tjDestroy(decoder);
    return status;
}
